# From the top of the repository:
#
#   docker build -f docs/examples/Dockerfile -t rangestore .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/rangestore ./cmd/rangestore \
 && mkdir /out/data

FROM scratch
COPY --from=build /out/rangestore /usr/local/bin/rangestore
COPY --from=build --chown=65532:65532 /out/data /data
# For pipelines that reach a database over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin
USER 65532:65532
VOLUME /data
EXPOSE 7420 7421 7422
ENTRYPOINT ["rangestore"]
# This listens on the container's loopback only. docs/install.md says how to open it.
CMD ["serve", "--dir=/data"]
