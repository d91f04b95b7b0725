# docker build --build-arg DOVETAIL_COMMIT="$(git rev-parse --short HEAD)" --tag dovetail .
# Compiling the EC2 client takes over 8 GiB of memory.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
ARG DOVETAIL_COMMIT
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package dovetail-cli && cp target/release/dovetail /dovetail

# The C library and CA certificates of the same Debian release, with no shell or package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /dovetail /usr/local/bin/dovetail
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["dovetail"]
CMD ["controller"]
