"""Makes the CPU act as the kernel's GPU: moves copy, devices do not mix, and queries agree."""
