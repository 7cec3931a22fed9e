# Any Debian base with Python 3.11 or later, pip and CA certificates will do.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

COPY requirements.lock /opt/evalveto/
# GitHub builds this image for every job that uses the action from source, so apt and pip run side by side.
RUN set -eu; \
    (apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends git git-lfs) & \
    apt=$!; \
    python -m venv --without-pip /opt/evalveto/venv; \
    python -m pip --python /opt/evalveto/venv/bin/python install --quiet --no-cache-dir --disable-pip-version-check \
        --require-hashes --no-deps --only-binary :all: --requirement /opt/evalveto/requirements.lock; \
    wait "$apt"; \
    apt-get clean; \
    rm -rf /var/lib/apt/lists/*; \
    # The action runs as root, and the mounted checkout belongs to the runner's user.
    git config --system safe.directory '*'

COPY entrypoint.py LICENSE /opt/evalveto/
COPY runner/evalveto /opt/evalveto/runner/evalveto
# The example, for `evalveto demo`.
COPY evals /opt/evalveto/evals
# A path file installs the package without fetching a build backend. The venv stays off PATH, which the app inherits.
RUN set -eu; \
    python=/opt/evalveto/venv/bin/python; \
    echo /opt/evalveto/runner > "$($python -c 'import site; print(site.getsitepackages()[0])')/evalveto.pth"; \
    printf '#!/bin/bash\nexec %s -I -m evalveto "$@"\n' "$python" > /usr/local/bin/evalveto; \
    chmod +x /usr/local/bin/evalveto; \
    $python -I -m compileall -q /opt/evalveto/runner; \
    # Slim bases ship the standard library without bytecode. This compiles the part that a run needs.
    $python -I -c 'import aiohttp, asyncio, click, github, httpx, jsonschema, markdown_it, msgspec, rich.console, yaml, zipfile'

# No shell, because dash drops variables such as INPUT_BASELINE-REF. -I keeps a pull request's json.py from being imported.
ENTRYPOINT ["/opt/evalveto/venv/bin/python", "-I", "/opt/evalveto/entrypoint.py"]
