# @package _global_
# A sweep's jobs run one after another, in this process.
{}
