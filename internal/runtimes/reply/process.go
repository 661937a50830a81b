package reply

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/plegkit/plegkit/pleg"
)

// ProcessOf reads the info of a verbose container status. That also holds the
// container's environment, so none of it goes into the error.
func ProcessOf(info map[string]string) (pleg.Process, error) {
	text, found := info["info"]
	if !found {
		return pleg.Process{}, nil
	}
	var fields struct {
		PID         uint32 `json:"pid"`
		RuntimeType string `json:"runtimeType"`
		RuntimeSpec struct {
			Linux struct {
				CgroupsPath string `json:"cgroupsPath"`
			} `json:"linux"`
		} `json:"runtimeSpec"`
	}
	if json.Unmarshal([]byte(text), &fields) != nil {
		return pleg.Process{}, fmt.Errorf("%w: the verbose status is not JSON of the usual form", pleg.ErrInvalidReply)
	}
	return pleg.Process{PID: int(fields.PID), CgroupPath: fields.RuntimeSpec.Linux.CgroupsPath, RuntimeType: fields.RuntimeType}, nil
}

// UnderRunc reports whether runc's shim is known to run the process. It runs crun too.
func UnderRunc(process pleg.Process) bool {
	return strings.HasPrefix(process.RuntimeType, "io.containerd.runc.")
}

// UnderAnotherShim reports whether a VM's shim, gVisor's or the like is known to run the
// process. Neither its PID nor the time of its statistics then says what it would under runc.
func UnderAnotherShim(process pleg.Process) bool {
	return process.RuntimeType != "" && !UnderRunc(process)
}
