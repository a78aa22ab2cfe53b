package hlc

import (
	"slices"
)

// Observe records a sample of node's wall clock. Call it several times a second
// for each member, whatever the status: samples are what bring a node back.
func (m *Monitor) Observe(node uint64, s Sample) {
	if s.roundTrip() < 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, ok := m.samples[node]; ok {
		age := s.Received - held.Received
		// One slow round trip must not displace evidence that still counts.
		if age < 0 || age <= sampleLifetime && m.precise(held) && !m.precise(s) {
			return
		}
	}
	m.samples[node] = s
}

// Offsets returns the offset of each other member that has been measured, in
// order of node ID.
func (m *Monitor) Offsets() []Offset { return m.offsets(m.peers(), read(m.cfg.Source)) }

// peers returns the other members, in order.
func (m *Monitor) peers() []uint64 {
	members := slices.Sorted(slices.Values(m.cfg.Members()))
	return slices.DeleteFunc(members, func(node uint64) bool { return node == m.cfg.Self })
}

func (m *Monitor) offsets(peers []uint64, r reading) []Offset {
	offsets := make([]Offset, 0, len(peers))
	for _, node := range peers {
		if s, ok := m.sample(node); ok {
			o := s.offsetAt(r)
			o.Node, o.Fresh = node, o.Fresh && m.precise(s)
			offsets = append(offsets, o)
		}
	}
	return offsets
}

func (m *Monitor) sample(node uint64) (Sample, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ok := m.samples[node]
	return s, ok
}

func (m *Monitor) precise(s Sample) bool { return s.roundTrip() <= slowestRoundTrip(m.cfg.MaxOffset) }
