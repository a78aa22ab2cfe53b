// Package iolock has a mutex for holding while waiting for a disk.
//
// A goroutine that waits for a [sync.Mutex] stops the clock of a testing/synctest
// bubble, so a simulated disk that the holder waits for would never answer.
package iolock

import "sync"

// Mutex is unlocked when zero. Those who wait get it in turn.
type Mutex struct {
	made sync.Once
	held chan struct{}
}

// Lock waits until the mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.made.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock frees the mutex, which must be held.
func (m *Mutex) Unlock() { <-m.held }
