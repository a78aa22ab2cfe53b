package main

import (
	"fmt"
	"slices"
)

// In pixels.
const rowHeight, labelWidth, perRatio, margin = 20, 160, 56, 60

// chart draws a bar for each ratio, and a line where etcd is.
func chart(rows []row) []byte {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.Ratio == 0 })
	var bars []byte
	highest := 1.0
	for i, r := range rows {
		y, length := (i+1)*rowHeight+8, r.Ratio*perRatio
		bars = fmt.Appendf(bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="#2a7f9e"/><text x="%.0f" y="%d">%.1f×</text>`+"\n",
			labelWidth-8, y+11, r.Workload, labelWidth, y, length, labelWidth+max(length, perRatio)+6, y+11, r.Ratio)
		highest = max(highest, r.Ratio)
	}
	height, level := (len(rows)+2)*rowHeight, labelWidth+perRatio
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="white"/>
%s<path d="M%d %d V%d" stroke="#c0392b"/><text x="%d" y="15" text-anchor="middle" fill="#c0392b">etcd</text>
</svg>
`, labelWidth+highest*perRatio+margin, height, bars, level, rowHeight, height-8, level)
}
