# From the root of the repository: docker build --file deploy/Dockerfile --tag concilio .
ARG PYTHON=python:3.15-slim

FROM ${PYTHON} AS build
# Add `local` for an embedded model.
ARG EXTRAS=server,cluster,telemetry
WORKDIR /source
COPY . .
RUN python -m venv /opt/concilio \
 && /opt/concilio/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" \
 && /opt/concilio/bin/pip uninstall --yes pip setuptools

FROM ${PYTHON}
LABEL org.opencontainers.image.title=Concilio org.opencontainers.image.licenses=Apache-2.0
# The base image has no compiled standard library, and a read-only root could never keep one.
RUN apt-get update && apt-get install --yes --no-install-recommends git \
 && rm -r /var/lib/apt/lists/* \
 && python -m compileall -q -x 'site-packages|test|lib2to3' /usr/local/lib \
 && useradd --uid 10001 --user-group --no-log-init --home-dir /data concilio \
 && install --directory --owner 10001 --group 10001 --mode 0700 /data
COPY --from=build /opt/concilio /opt/concilio
ENV PATH=/opt/concilio/bin:$PATH \
    CONCILIO_STORE=/data/runs.db \
    CONCILIO_SIGNING_KEY=/data/signing-key.pem \
    CONCILIO_TOKENS=/data/tokens.json
USER 10001:10001
WORKDIR /data
EXPOSE 8484
ENTRYPOINT ["concilio"]
CMD ["serve", "--host", "0.0.0.0"]
