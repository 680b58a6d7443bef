FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 scripts/build.sh /out "$VERSION" -trimpath

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /usr/local/bin/
ENV RACKD_LISTEN=:8080
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/rackd"]
CMD ["serve"]
