"""mini-swe-agent as a library, with the prompts that its command uses."""

import tasks
from minisweagent.agents import get_agent
from minisweagent.config import get_config_from_spec
from minisweagent.environments import get_environment
from minisweagent.models import get_model, litellm_model  # noqa: F401 - load it before the clock
from minisweagent.utils.serialize import recursive_merge

DEFAULTS = get_config_from_spec("mini.yaml")


def work(task, config):
    config = recursive_merge(DEFAULTS, config)
    model, environment = get_model(config=config["model"]), get_environment(config["environment"])
    get_agent(model, environment, config["agent"], default_type="default").run(task)


tasks.serve(work)
