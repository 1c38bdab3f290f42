# docker build --tag tidemark:0.1.0 .
ARG NODE_IMAGE=node:26-trixie-slim

FROM $NODE_IMAGE AS build
WORKDIR /src
COPY . .
RUN npm pack --pack-destination /tmp

FROM $NODE_IMAGE
# The newest PostgreSQL runs the private store, and its pg_dump reads every supported upstream's schema at a cutover.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates postgresql-common \
    && echo "create_main_cluster = false" >> /etc/postgresql-common/createcluster.conf \
    && /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y \
    && apt-get install --yes --no-install-recommends postgresql-18 tini \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/tmp,target=/packed \
    npm install --global --no-audit --no-fund /packed/tidemark-*.tgz \
    && npm cache clean --force \
    && install -d -o node -g node -m 700 /var/lib/tidemark

# The image's `node`, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV TIDEMARK_HOST=0.0.0.0 TIDEMARK_DATA_DIR=/var/lib/tidemark
EXPOSE 4000
ENTRYPOINT ["tini", "--", "tidemark"]
CMD ["serve"]
