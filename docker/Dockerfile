# From the repository's root:
#   docker build -f docker/Dockerfile -t roaddet:cuda .
#   docker build -f docker/Dockerfile -t roaddet:cpu --build-arg FLAVOUR=cpu .
ARG FLAVOUR=cuda

FROM python:3.14-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /opt/roaddet
COPY docker/torch.txt docker/

# PyPI's torch brings its own CUDA libraries, so the host needs only the driver.
FROM base AS torch-cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY docker/cuda.txt docker/
RUN pip install --no-deps -r docker/torch.txt -r docker/cuda.txt

FROM base AS torch-cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu -r docker/torch.txt

# Layers go from the largest and steadiest to the source, so that a change in the code rebuilds in seconds.
FROM torch-${FLAVOUR}
COPY docker/requirements.txt docker/
RUN pip install --no-deps -r docker/requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY roaddet roaddet
RUN pip install --no-deps . && pip check

RUN useradd --create-home --uid 1000 roaddet && install -d -m 1777 /work /cache
# Named outright, so that they also serve under --user and Apptainer, where the home folder differs.
ENV TORCH_HOME=/cache/torch HF_HOME=/cache/huggingface MPLCONFIGDIR=/cache/matplotlib USER=roaddet
USER 1000
WORKDIR /work
ENTRYPOINT ["roaddet"]
CMD ["--help"]
