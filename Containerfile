ARG BUILD_IMAGE=rust:1.95-trixie
# It has the time zones that schedules name, and the roots for members with public certificates.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM $BUILD_IMAGE AS build
ARG PROFILE=release
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo install --locked --profile "$PROFILE" --path crates/evenkeel --root /usr/local

FROM $BASE_IMAGE
COPY --from=build /usr/local/bin/evenkeel /usr/local/bin/evenkeel
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/evenkeel"]
