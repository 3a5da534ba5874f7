services:
  pickwick:
    build: .
    # `pickwick setup` writes this file.
    env_file: pickwick.env
    ports:
      # For a proxy on this host that serves HTTPS.
      - "127.0.0.1:8080:8080"
    volumes:
      - data:/data
    restart: unless-stopped
    # The server takes up to 25 s to drain.
    stop_grace_period: 30s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:
