# Arguments: the folder of ORT's headers, and its library.
set -e
ln -sf "$2" libonnxruntime.so
ln -sf "$2" libonnxruntime.so.1
CPATH="$1" LIBRARY_PATH="$PWD" LD_RUN_PATH='$ORIGIN' go build -buildvcs=false
cp -f "$(go list -m -f '{{.Dir}}' github.com/streamer45/silero-vad-go)"/testfiles/* .
