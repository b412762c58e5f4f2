sleep "${DELAY:-0}"
echo "$1" > made.txt
echo "cost = $1"
