# Keep the kernel's own spike, if it has one.
{}
