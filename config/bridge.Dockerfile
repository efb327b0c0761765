FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /source/
COPY trapwatch /source/trapwatch
RUN pip install --no-cache-dir /source
COPY config/bridge.toml /etc/trapwatch/
USER nobody
CMD ["trapwatch", "bridge", "--config", "/etc/trapwatch/bridge.toml"]
