# onnxruntime has no build for Python 3.15.
FROM python:3.14-slim

# Build with --build-arg EXTRAS=[audio] to transcribe recordings here.
ARG EXTRAS=""
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}" \
    && rm -r /source \
    && useradd --create-home audinote \
    && install -d -o audinote -m 0700 /data

USER audinote
ENV AUDINOTE_HOME=/data HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["audinote"]
CMD ["serve", "--host", "0.0.0.0"]
