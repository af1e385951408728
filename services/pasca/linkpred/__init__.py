"""Link prediction on knowledge graphs: NBFNet and ULTRA."""
