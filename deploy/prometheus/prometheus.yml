# An example. Put a read-only token of Tidemark's in the file `tidemark-token` beside this one.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tidemark
    scrape_interval: 15s
    authorization:
      credentials_file: tidemark-token
    static_configs:
      - targets: ["127.0.0.1:4000"]
