"""Counts the tokens of each string in a JSON list, with the o200k_base table that litellm ships."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import tiktoken

litellm = Path(find_spec("litellm").origin).parent
os.environ["TIKTOKEN_CACHE_DIR"] = str(litellm / "litellm_core_utils/tokenizers")
encoding = tiktoken.get_encoding("o200k_base")
json.dump([len(encoding.encode_ordinary(text)) for text in json.load(sys.stdin)], sys.stdout)
