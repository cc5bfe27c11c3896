ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN python -m venv --without-pip /opt/trainop
WORKDIR /source
COPY pyproject.toml constraints.txt ./
COPY tools/image_requirements.py tools/
RUN python tools/image_requirements.py > requirements.txt \
    && pip --python /opt/trainop/bin/python install --no-compile \
        --constraint constraints.txt --requirement requirements.txt
COPY README.md ./
COPY api api
COPY operator operator
# operator/trainop/crd_manifests is a link to this folder.
COPY config/crd config/crd
# The root is read-only at run time, so what is not compiled here is compiled at every start. That
# goes for the standard library too, whose bytecode the official images leave out.
RUN pip --python /opt/trainop/bin/python install --no-compile --no-deps . \
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/trainop/lib

FROM ${BASE_IMAGE}
RUN python -c "import compileall, re, sysconfig; compileall.compile_dir( \
    sysconfig.get_path('stdlib'), quiet=2, rx=re.compile('/(site-packages|test|idlelib|lib2to3)/'))"
COPY --from=build /opt/trainop /opt/trainop
ENV PATH=/opt/trainop/bin:$PATH PYTHONUNBUFFERED=1
# The kubelet passes on only the UID of USER. Without an entry here, its group would be root's.
RUN echo 'trainop:x:65532:65532::/nonexistent:/sbin/nologin' >> /etc/passwd \
    && echo 'trainop:x:65532:' >> /etc/group
# A number, since that is how the kubelet checks runAsNonRoot. Any other UID works too.
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["python", "-m", "operator"]
