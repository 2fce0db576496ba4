# Airflow, a Spark cluster and MLflow, all from one image. See docs/operating.md in emberfit.
#
#   emberfit init .                  # writes the secrets to .env, if it is missing
#   docker compose up --build --detach

x-environment: &environment
  EMBERFIT_HOME: /opt/emberfit/state
  EMBERFIT_SPARK: sc://spark-connect:15002
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_DISABLE_TELEMETRY: "true"

x-emberfit: &emberfit
  image: ${COMPOSE_PROJECT_NAME}-emberfit
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *environment
  # Executors read the input and write the run folders, so they need the same paths as Airflow.
  volumes:
    - ./dags:/opt/emberfit/project/dags:ro
    - ./include:/opt/emberfit/project/include:ro
    - ./data:/opt/emberfit/project/data:ro
    - state:/opt/emberfit/state

x-airflow: &airflow
  <<: *emberfit
  environment: &airflow-environment
    <<: *environment
    AIRFLOW_HOME: /opt/emberfit/airflow
    AIRFLOW__API__BASE_URL: http://localhost:${AIRFLOW_PORT:-8080}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run `emberfit init .` to write .env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run `emberfit init .` to write .env}
    AIRFLOW__CORE__DAGS_FOLDER: /opt/emberfit/project/dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run `emberfit init .` to write .env}
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: ${AIRFLOW_PARALLELISM:-4}
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/emberfit/airflow/passwords.json
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://emberfit:${POSTGRES_PASSWORD}@postgres:5432/airflow
    AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.25"
  volumes:
    - ./dags:/opt/emberfit/project/dags:ro
    - ./include:/opt/emberfit/project/include:ro
    - ./data:/opt/emberfit/project/data:ro
    - state:/opt/emberfit/state
    - airflow:/opt/emberfit/airflow
  depends_on:
    airflow-init:
      condition: service_completed_successfully

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 3
  start_period: 3m
  start_interval: 3s

services:
  # The services share files as one user, who is not the owner of the project's folders.
  check-mounts:
    <<: *emberfit
    restart: "no"
    command:
      - bash
      - -c
      - |
        closed=$$(find dags include -name __pycache__ -prune -o ! -readable -print -quit 2>/dev/null)
        [[ -r data && -x data ]] || closed=data
        [[ -z $$closed ]] && exit
        echo "The services cannot read $$closed. Run: chmod -R o+rX dags include data" >&2
        exit 1

  postgres:
    image: postgres:17
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: emberfit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run `emberfit init .` to write .env}
      POSTGRES_DB: airflow
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./include/docker/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    # It runs that file only once, so it must not start while the file cannot be read.
    depends_on:
      check-mounts:
        condition: service_completed_successfully
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --dbname, "postgresql://emberfit@postgres:5432/airflow"]

  airflow-init:
    <<: *airflow
    # The one build: every other service but PostgreSQL runs this image.
    build:
      context: .
      dockerfile: include/docker/Dockerfile
    restart: "no"
    command:
      - bash
      - -ec
      - |
        airflow db migrate
        umask 077
        printf '{"admin": "%s"}' "$$AIRFLOW_ADMIN_PASSWORD" > "$$AIRFLOW_HOME/passwords.json"
    environment:
      <<: *airflow-environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run `emberfit init .` to write .env}
    depends_on:
      postgres:
        condition: service_healthy

  airflow-api-server:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://localhost:8080/api/v2/monitor/health"]

  airflow-scheduler:
    <<: *airflow
    # The API server reads task logs from the shared volume.
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on:
      airflow-api-server:
        condition: service_healthy
      mlflow:
        condition: service_healthy
      spark-connect:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  spark-master:
    <<: *emberfit
    command:
      - spark-class
      - org.apache.spark.deploy.master.Master
      - --host
      - spark-master
      - --port
      - "7077"
      - --webui-port
      - "8081"
    environment:
      # With its state on disk, a restarted master takes its workers and its application back.
      SPARK_MASTER_OPTS: >-
        -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
        -Dspark.deploy.recoveryMode=FILESYSTEM
        -Dspark.deploy.recoveryDirectory=/opt/emberfit/work/recovery
    volumes:
      - spark-master:/opt/emberfit/work
    ports: ["127.0.0.1:${SPARK_UI_PORT:-8081}:8081"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://localhost:8081/json/"]

  spark-worker:
    <<: *emberfit
    command:
      - spark-class
      - org.apache.spark.deploy.worker.Worker
      - --cores
      - ${SPARK_WORKER_CORES:-2}
      - --memory
      - ${SPARK_WORKER_MEMORY:-2g}
      - --work-dir
      - /opt/emberfit/work
      - --webui-port
      - "8082"
      - spark://spark-master:7077
    deploy:
      replicas: 2
    depends_on:
      spark-master:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://localhost:8082/json/"]

  # Whoever reaches this port can run code on the cluster, so it is never published.
  spark-connect:
    <<: *emberfit
    command:
      - spark-submit
      - --class
      - org.apache.spark.sql.connect.service.SparkConnectServer
      - --name
      - emberfit
      - --master
      - spark://spark-master:7077
      - --driver-memory
      - ${SPARK_DRIVER_MEMORY:-2g}
      - --executor-memory
      - ${SPARK_WORKER_MEMORY:-2g}
      - --conf
      - spark.driver.host=spark-connect
      - --conf
      - spark.connect.grpc.binding.address=spark-connect
      - --conf
      - spark.connect.grpc.binding.port=15002
      - --conf
      - spark.connect.session.manager.defaultSessionTimeout=-1
      - --conf
      - spark.python.daemon.module=emberfit.execution.spark.daemon
      - --conf
      - spark.sql.shuffle.partitions=${SPARK_SHUFFLE_PARTITIONS:-16}
      - --conf
      - spark.ui.enabled=false
    depends_on:
      spark-worker:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": > /dev/tcp/spark-connect/15002"]

  mlflow:
    <<: *emberfit
    command:
      - mlflow
      - server
      - --host
      - 0.0.0.0
      - --port
      - "5000"
      - --workers
      - "1"
      - --artifacts-destination
      - /opt/emberfit/mlflow
      - --allowed-hosts
      - mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://emberfit:${POSTGRES_PASSWORD}@postgres:5432/mlflow
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes:
      - mlflow:/opt/emberfit/mlflow
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://localhost:5000/health"]

volumes:
  airflow:
  mlflow:
  postgres:
  spark-master:
  state:
