"""The sandbox's upper layer, which redirects the job's writes, and the rules that both layers share."""
