# A system with systemd, and with the libraries that Quartet needs.
ARG BASE
FROM ${BASE}
RUN apt-get update -qq && apt-get install -qq --no-install-recommends systemd \
    libbpf1 libcurl4 libjansson4 libmicrohttpd12 libprotobuf-c1
ENTRYPOINT ["/lib/systemd/systemd", "--unit=multi-user.target"]
