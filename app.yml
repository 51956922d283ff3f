# The GitHub App manifest. Set-up adds the addresses of your server to it.
name: Nightcrew
description: Turns issues into pull requests that come with proof.
public: false

# There is no `workflows` permission, so GitHub itself refuses a push that changes a workflow.
default_permissions:
  actions: write # read the logs of failed jobs, and run them again to tell a flake
  checks: write # post the check run, and read the others
  contents: write # fetch and push; GitHub also wants it for marking a pull request ready
  issues: write # comment, react and label
  metadata: read # look up a person's role and a branch's rules
  pull_requests: write # open pull requests, request reviewers and answer reviews
  statuses: read # read CI that reports commit statuses

default_events:
  - check_run
  - check_suite
  - issue_comment
  - issues
  - pull_request
  - pull_request_review
  - pull_request_review_comment
  - push
  - repository
  - status
  - workflow_run
