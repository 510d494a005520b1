# The agent's image: Quartet, its allocation sampler and the libraries that they load, with no shell.
# BASE is any image of Debian 12, Ubuntu 24.04 or later. It builds Quartet and supplies those libraries.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /quartet
COPY scripts/common.sh scripts/packages.sh scripts/
RUN bash -ec 'source scripts/common.sh; install_packages "${BUILD_PACKAGES[@]}" "${IMAGE_PACKAGES[@]}"'
COPY . .
RUN bash -eo pipefail -c 'source scripts/common.sh; \
    configure build -DQUARTET_TESTS=OFF -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR=lib; \
    build_targets build quartet quartet_alloc'
RUN scripts/make-image-root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
ENTRYPOINT ["/usr/bin/quartet"]
CMD ["agent"]
