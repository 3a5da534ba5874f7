FROM python:3.11-slim-bookworm

# Debian keeps only the newest build of a package, so a pinned version would soon not install.
# hadolint ignore=DL3008
RUN --mount=type=cache,target=/var/lib/apt/lists \
    apt-get update \
    && apt-get install --yes --no-install-recommends git tini \
    && install --directory --owner=10001 --group=10001 /opt/pickwick \
    && install --directory --owner=10001 --group=10001 --mode=700 /data

USER 10001:10001
WORKDIR /opt/pickwick
ENV PATH=/opt/pickwick/venv/bin:$PATH DATA_DIR=/data PORT=8080

COPY --chown=10001:10001 requirements.txt ./
RUN python -m venv venv && venv/bin/pip install --no-cache-dir --requirement requirements.txt

COPY --chown=10001:10001 pyproject.toml README.md ./
COPY --chown=10001:10001 bot ./bot
RUN pip install --no-cache-dir --no-deps . && pip check

VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=20s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]

# tini reaps the helpers that a killed git leaves behind.
ENTRYPOINT ["tini", "--"]
CMD ["pickwick", "serve"]
