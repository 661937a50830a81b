package reply

import (
	"encoding/json"
	"fmt"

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
		RuntimeSpec struct {
			Linux struct {
				CgroupsPath string `json:"cgroupsPath"`
			} `json:"linux"`
		} `json:"runtimeSpec"`
	}
	if json.Unmarshal([]byte(text), &fields) != nil {
		return pleg.Process{}, fmt.Errorf("%w: the verbose status is not JSON of the usual form", pleg.ErrInvalidReply)
	}
	return pleg.Process{PID: int(fields.PID), CgroupPath: fields.RuntimeSpec.Linux.CgroupsPath}, nil
}
