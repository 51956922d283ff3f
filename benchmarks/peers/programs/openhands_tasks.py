"""OpenHands' default agent, less its browser, on an agent server that is already listening."""

import sys

import tasks
from openhands.sdk import LLM, Conversation, Workspace
from openhands.tools.preset.default import get_default_agent, register_default_tools

register_default_tools(enable_browser=False)


def work(task, server, secret):
    llm = LLM(model="openai/scripted", base_url=sys.argv[1], api_key="none", usage_id="agent")
    workspace = Workspace(host=server, api_key=secret, working_dir="/workspace")
    agent = get_default_agent(llm, cli_mode=True)
    conversation = Conversation(agent=agent, workspace=workspace, visualizer=None)
    try:
        conversation.send_message(task)
        conversation.run()
    finally:
        conversation.close()


tasks.serve(work)
