# Build from the repository's root:  docker build -f docker/Dockerfile --target cpu -t odpredict:cpu .
# Another BASE needs micromamba on its path, with MAMBA_ROOT_PREFIX=/opt/conda, which the user MAMBA_USER owns.
ARG BASE=docker.io/mambaorg/micromamba:2
FROM $BASE AS base
ENV PATH=/opt/conda/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    HOME=/tmp \
    PREFECT_HOME=/tmp/prefect
# postgresql brings pg_dump and psql, for backups. Keep its major version that of the server.
RUN micromamba install -y -n base -c conda-forge python=3.12 pip postgresql=17 libgomp && micromamba clean -ay
WORKDIR /site
ENTRYPOINT []

# pip's torch brings the CUDA libraries. The host needs only NVIDIA's driver and container toolkit.
FROM base AS cuda
COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/source
RUN pip install -c /tmp/source/constraints.txt '/tmp/source[s3,sftp]'
USER $MAMBA_USER
CMD ["odpredict", "worker", "gpu", "--with-healthcheck", "--wait=300"]

FROM base AS cpu
RUN micromamba install -y -n base -c conda-forge pytorch-cpu=2.13.0 && micromamba clean -ay
COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/source
RUN pip install -c /tmp/source/constraints.txt '/tmp/source[s3,sftp]'
USER $MAMBA_USER
CMD ["odpredict", "worker", "cpu", "--with-healthcheck", "--wait=300"]
