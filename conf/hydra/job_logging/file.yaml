# The log goes to its file alone, as the terminal has a display of its own.
version: 1
formatters:
  plain:
    format: "%(asctime)s %(levelname)s %(message)s"
handlers:
  file:
    class: logging.FileHandler
    formatter: plain
    encoding: utf-8
    filename: ${hydra.runtime.output_dir}/${hydra.job.name}.log
loggers:
  spikecli:
    level: INFO
    handlers: [file]
    propagate: false
root:
  level: WARNING
disable_existing_loggers: false
