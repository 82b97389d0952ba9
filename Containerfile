FROM rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo install --locked --path crates/evenkeel --root /usr/local

# It has the time zones that schedules name, and the roots for members with public certificates.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /usr/local/bin/evenkeel /usr/local/bin/evenkeel
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/evenkeel"]
