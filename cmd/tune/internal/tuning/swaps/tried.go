package swaps

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"

	"github.com/google/renameio/v2"

	"lbtune/results"
)

const triedVersion = 1

// Tried says where a study's kernel was swapped in when it was tried in its program.
type Tried struct {
	Version int `json:"version"`
	// Symbol is the kernel's in the program.
	Symbol string  `json:"symbol"`
	Images []Image `json:"images"`
}

// Image is what the program gave the driver.
type Image struct {
	ID     string `json:"id"`
	Digest string `json:"digest"`
	// Names are the kernels and variables that the program looked up in it.
	Names []string `json:"names"`
	// Ran is the cubin that the driver made of it, where that has file-local names, which a rebuilt one must be given.
	// For HIP it is always the bundle, whose other targets are kept.
	Ran []byte `json:"ran,omitempty"`
}

func (f Folder) triedPath(s *results.Study) string {
	return f.path(fmt.Sprintf("%.12x.tried", sha256.Sum256([]byte(s.Key))))
}

// SaveTried records that of a study.
func (f Folder) SaveTried(s *results.Study, t Tried) error {
	t.Version = triedVersion
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return f.write(f.triedPath(s), text)
}

// Tried gives what was recorded of a study. The error is os.ErrNotExist if nothing was.
func (f Folder) Tried(s *results.Study) (t Tried, err error) {
	text, err := os.ReadFile(f.triedPath(s))
	if err == nil {
		err = json.Unmarshal(text, &t)
	}
	if err == nil && t.Version != triedVersion {
		err = fmt.Errorf("%s has version %d, and this tune reads %d", f.triedPath(s), t.Version, triedVersion)
	}
	return t, err
}

// Cubin gives the path of the image with a key, which build makes unless the folder has it.
func (f Folder) Cubin(key string, build func() ([]byte, error)) (string, error) {
	path := f.path(fmt.Sprintf("%.12x.cubin", sha256.Sum256([]byte(key))))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	cubin, err := build()
	if err != nil {
		return "", err
	}
	return path, f.write(path, cubin)
}

func (f Folder) write(path string, data []byte) error {
	if err := f.create(); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}
