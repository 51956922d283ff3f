// A receiver that does what Nightcrew's does: drop what has no command, and queue the rest.
const { Queue } = require("bullmq");
const Redis = require("ioredis");
const { run } = require("probot");

const queue = new Queue("intake", { connection: new Redis(process.env.QUEUE_URL) });

run((app) => {
  app.on("issue_comment.created", async ({ id, payload }) => {
    const { comment, issue, repository, installation, sender } = payload;
    if (!/^\/agent\b/m.test(comment.body) || sender.type === "Bot") return;
    await queue.add("comment", {
      delivery: id,
      installation: installation.id,
      repository: repository.full_name,
      issue: { number: issue.number, title: issue.title, body: issue.body },
      comment: { id: comment.id, body: comment.body },
      sender: sender.login,
    });
  });
});
