FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres,mysql,matrix,slack,discord]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 sayso \
    && install --directory --owner sayso --mode 700 /data

USER sayso
ENV SAYSO_HOME=/data SAYSO_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080 8765
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["sayso"]
CMD ["run"]
