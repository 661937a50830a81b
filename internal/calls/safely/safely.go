// Package safely calls an embedder's code, and turns a panic in it into that call's error.
package safely

import "fmt"

// Call returns the function's error, or its panic as one.
func Call(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return call()
}

// Result is Call for a function that also returns a value.
func Result[T any](call func() (T, error)) (result T, err error) {
	err = Call(func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}
