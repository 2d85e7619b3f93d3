# Any image with Python 3.15 or later as python3, with venv and pip, and no glibc older than 2.39. It needs no shell.
ARG BASE=python:3.15-slim-trixie

FROM ${BASE} AS build
COPY constraints.txt pyproject.toml README.md LICENSE /source/
COPY operator /source/operator
# As a variable, so that it pins the build's own tools too.
ENV PIP_CONSTRAINT=/source/constraints.txt PIP_NO_CACHE_DIR=1
RUN ["python3", "-m", "venv", "--without-pip", "/opt/kubemolt"]
RUN ["python3", "-m", "pip", "--python", "/opt/kubemolt/bin/python3", "install", "--quiet", "/source"]

FROM ${BASE}
COPY --from=build /opt/kubemolt /opt/kubemolt
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/opt/kubemolt/bin/kubemolt"]
CMD ["run"]
