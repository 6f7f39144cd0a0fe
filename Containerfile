# The operator's image: sweepgrid, OpenSSH's client, BusyBox and their libraries, with no package manager.
#
#   buildah build -t sweepgrid:0.1.0 .
#
# With --build-context binary=DIR, DIR/sweepgrid is used and nothing is compiled.

# Both are the same release of Debian, so that the binary finds the C library that it was linked with.
ARG BUILDER=rust:1.95-slim-trixie
ARG BASE=debian:trixie-slim

FROM ${BUILDER} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
COPY crates crates
# Cargo wants every target that the manifest names.
COPY tests/e2e/main.rs tests/e2e/
COPY hack/bench.d/rig/main.rs hack/bench.d/rig/
RUN cargo build --profile dist --locked --bin sweepgrid

FROM scratch AS binary
COPY --from=build /source/target/dist/sweepgrid /sweepgrid

FROM ${BASE} AS files
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client busybox ca-certificates
COPY --from=binary /sweepgrid /usr/bin/sweepgrid
COPY hack/image-root /usr/local/bin/
RUN image-root /image

FROM scratch
COPY --from=files /image /
LABEL org.opencontainers.image.title=sweepgrid org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/bin HOME=/tmp SWEEPGRID_STORE=/var/lib/sweepgrid/store
USER 65532:65532
EXPOSE 8377 8378
ENTRYPOINT ["sweepgrid"]
CMD ["operator", "--listen", ":8377", "--metrics-listen", ":8378"]
