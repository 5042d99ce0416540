# From the top of a clone:
#   ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/extract.py -w s3://BUCKET/NAME
# .rayignore lets only the code through. Put no key here: the dashboard shows this file.
working_dir: .
env_vars:
  PYTHONUNBUFFERED: "1"
