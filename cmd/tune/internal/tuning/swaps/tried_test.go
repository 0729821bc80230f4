package swaps

import (
	"reflect"
	"testing"

	"lbtune/internal/testenv"
	"lbtune/results"
)

// The file's name and keys are those of the second release.
func TestAReleasedRecordOfATrialIsRead(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "2c70e12b7a0646f92279f427.tried", `{"version":1,"symbol":"k","images":[{"id":"7","digest":"ab","names":["k","table"],"ran":"AQI="}]}`)
	got, err := Folder(dir).Tried(&results.Study{Key: "key"})
	want := Tried{Version: 1, Symbol: "k", Images: []Image{{ID: "7", Digest: "ab", Names: []string{"k", "table"}, Ran: []byte{1, 2}}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
