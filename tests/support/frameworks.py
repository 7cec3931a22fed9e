"""The real SDKs, frameworks and Node that tests/frameworks runs apps on. `.ci/run` installs them from the locks there.

    project.env |= frameworks.env()           # their `python`, `node`, `tsx`, `pnpm` and `yarn` come first on the PATH
    frameworks.link_node_modules(project.path)  # so that an app there can import the Node packages

Each function skips the test where what it names isn't installed.
"""

import os

from tests.support.components import TOOLS, require

# No client reports home, fetches a table, or asks a cloud for credentials.
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",  # Google's metadata server, in Python
    "METADATA_SERVER_DETECTION": "none",  # and in Node
    "GOOGLE_GENAI_USE_VERTEXAI": "false",
    "LITELLM_MODE": "PRODUCTION",  # or it looks for a .env
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "pnpm_config_update_notifier": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "YARN_DISABLE_SELF_UPDATE_CHECK": "true",
}


def _installed(name):
    path = TOOLS.resolve() / name
    require(path.exists(), f".tools/{name} is missing; .ci/run installs it")
    return path


def python():
    """The interpreter of the environment that holds all of requirements.in. evalveto isn't installed in it."""
    return _installed("frameworks/python/bin/python")


def node():
    return _installed("node/bin/node")


def node_modules():
    return _installed("frameworks/node/node_modules")


def link_node_modules(folder):
    """An ES module finds packages only in a node_modules beside or above it."""
    (folder / "node_modules").symlink_to(node_modules())


def env():
    """`OFFLINE`, and a PATH that starts with the environments' programs."""
    folders = [python().parent, node().parent, node_modules() / ".bin", os.environ["PATH"]]
    # tiktoken downloads its tables unless it finds them, and LiteLLM brings copies.
    [tables] = python().parents[1].glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    return OFFLINE | {"PATH": os.pathsep.join(map(str, folders)), "TIKTOKEN_CACHE_DIR": str(tables)}
