# Test and training inputs have one distribution.
{}
