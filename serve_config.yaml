# On this machine: python -m raysys.serve serve_config.yaml
# On a cluster:    serve deploy serve_config.yaml
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # any other address answers only with a token: set RAYSYS_TOKEN on every node
  port: 8000
  request_timeout_s: 900

applications:
  - name: raysys
    route_prefix: /
    import_path: raysys.serve.app:build
    args:
      workspace: workspace  # a folder, or s3://BUCKET/NAME
      settings:
        serve.min_replicas: 1
    # The deployments are gateway, forecast, review, reward and ideate. To change one:
    # deployments:
    #   - name: reward
    #     ray_actor_options: {num_gpus: 1}
