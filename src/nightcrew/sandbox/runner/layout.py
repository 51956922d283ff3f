"""Where things are in a sandbox, and how the runner says no."""

WORKSPACE = "/workspace"
SCRATCH = "/tmp/scratch"
STATE = "/var/tmp/nightcrew"  # the runner's own repository, apart from the agent's `.git`
STARTED = f"{STATE}/started"  # whatever changed in this sandbox is no older than this file
SETTLED = f"{STATE}/settled"  # and whatever setup made is no newer than this one
CERTIFICATE = f"{STATE}/authority.pem"
# Root owns the history, or git would touch its packs and so copy them out of the image.
HISTORY = "/opt/nightcrew-history"
PROXY_PORT = 31280


class Refused(Exception):
    """The request cannot be met. The message is for whoever made it."""
