# docker compose -f docker/compose.yaml run --rm cuda train model=d7
# The current folder is /work inside, so relative paths mean the same there.
name: roaddet

x-common: &common
  user: ${ROADDET_USER:-1000:1000}
  init: true
  shm_size: 8gb  # loader processes and NCCL outgrow Docker's 64 MB
  stop_grace_period: 2m  # a stopped run saves first
  volumes:
    - ${PWD}:/work
    - cache:/cache

services:
  cuda:
    <<: *common
    image: roaddet:cuda
    build: {context: .., dockerfile: docker/Dockerfile}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
  cpu:
    <<: *common
    image: roaddet:cpu
    build: {context: .., dockerfile: docker/Dockerfile, args: {FLAVOUR: cpu}}

volumes:
  cache:
