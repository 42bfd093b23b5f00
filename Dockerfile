FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir 'uv>=0.14,<0.15'
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/workbench UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
ARG EXTRAS="--extra postgres --extra openbao --extra otel"
# The libraries get a layer of their own, which a change to the code leaves cached.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project $EXTRAS
COPY . .
RUN uv sync --frozen --no-dev --no-editable $EXTRAS

FROM python:3.11-slim-bookworm
# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --create-home workbench \
    && install -d -o workbench -g workbench -m 700 /data /keys /executor
COPY --from=build /opt/workbench /opt/workbench
ENV PATH=/opt/workbench/bin:$PATH WORKBENCH_HOME=/data WORKBENCH_VAULT_KEY_FILE=/keys/vault.key
USER 10001
WORKDIR /home/workbench
VOLUME /data /keys
EXPOSE 8765
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["workbench", "serve", "--host=0.0.0.0", "--json-logs"]
