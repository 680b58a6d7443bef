package params

// GP3 lowers the IOPS and throughput that were asked for to what EC2 allows a gp3 volume of that size. Zero stays zero.
func GP3(gib, iops, throughput int) (allowedIOPS, allowedThroughput int) {
	const baseline, perGiB = 3000, 500
	iops = min(iops, max(baseline, gib*perGiB))
	return iops, min(throughput, max(baseline, iops)/4)
}
