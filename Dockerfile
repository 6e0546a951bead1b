FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --system guardstream && install -d -o guardstream -m 700 /data
USER guardstream
ENV GUARDSTREAM_DATA=/data
ENTRYPOINT ["guardstream"]
