# One image for Airflow, Spark and MLflow, so that Python, Java and every library match.
FROM python:3.11-slim-bookworm

# Debian keeps only the newest build of each package, so a pinned version would soon vanish.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        curl libgomp1 libpostgresql-jdbc-java openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

ENV SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark

# A project made by `emberfit init` holds emberfit's source as an archive; a checkout is the source.
# The constraints pin every version.
# hadolint ignore=DL3013
RUN --mount=type=bind,target=/context \
    package=/context/include/docker/emberfit.tar.gz \
    && if [ ! -f "$package" ]; then package=/context; fi \
    && pip install --no-cache-dir --constraint /context/constraints.txt uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraint /context/constraints.txt "emberfit[postgres,s3] @ file://$package" \
    && ln -s /usr/share/java/postgresql.jar "$SPARK_HOME/jars/"

# New named volumes take their owner from these folders.
RUN useradd --uid 50000 --create-home emberfit \
    && install --directory --owner emberfit \
        /opt/emberfit/airflow /opt/emberfit/mlflow /opt/emberfit/project \
        /opt/emberfit/state /opt/emberfit/work

USER 50000
WORKDIR /opt/emberfit/project
