# From the repository's root: docker build -f deploy/Dockerfile -t streameval:0.2.0 .
FROM python:3.12-slim AS build
WORKDIR /source
RUN pip install --no-cache-dir "uv==0.14.0" && python -m venv /opt/streameval

# Dependencies come first, at the locked versions, so that a change of code reuses their layer.
COPY pyproject.toml uv.lock README.md ./
RUN uv export --quiet --frozen --no-dev --extra kafka --extra postgres --no-emit-project --output-file locked.txt \
    && /opt/streameval/bin/pip install --no-cache-dir --require-hashes --requirement locked.txt
COPY streameval streameval
RUN /opt/streameval/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/streameval streameval
COPY --from=build /opt/streameval /opt/streameval
ENV PATH=/opt/streameval/bin:$PATH XDG_STATE_HOME=/var/lib/streameval
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/streameval
VOLUME /var/lib/streameval
EXPOSE 19637
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:19637/healthz')"]
ENTRYPOINT ["streameval"]
CMD ["demo", "--listen", "0.0.0.0:19637"]
