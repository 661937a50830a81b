package result

import (
	"os"
	"runtime"
	"strings"
)

// Machine is the hardware and software of a run. What cannot be read is empty.
type Machine struct {
	Processor string `json:"processor,omitempty"`
	Cores     int    `json:"cores"`
	System    string `json:"system"`
	Go        string `json:"go"`
	// Load is the one-minute load average before the run.
	Load string `json:"load,omitempty"`
}

// ThisMachine describes the machine as it is now.
func ThisMachine() Machine {
	machine := Machine{Cores: runtime.NumCPU(), System: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(cpuInfo)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			machine.Processor = strings.TrimSpace(value)
			break
		}
	}
	loadAverages, _ := os.ReadFile("/proc/loadavg")
	machine.Load, _, _ = strings.Cut(string(loadAverages), " ")
	return machine
}
