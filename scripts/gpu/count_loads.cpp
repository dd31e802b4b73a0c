// An Oclgrind plugin that prints, for each launch, the bytes loaded from each buffer argument:
//
//     launch KERNEL PARAMETER=BYTES PARAMETER=BYTES ...
//
// Oclgrind's own counts add all buffers together. A broadcast operand can be loaded as often as a
// full-size one, so in that sum the allowance for it would hide a whole extra pass.

#include <llvm/IR/Argument.h>
#include <oclgrind/Context.h>
#include <oclgrind/Kernel.h>
#include <oclgrind/KernelInvocation.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>

using namespace oclgrind;

class CountLoads : public Plugin {
public:
    using Plugin::Plugin;

    bool isThreadSafe() const override { return false; }

    void kernelBegin(const KernelInvocation *) override { bytes.clear(); }

    void memoryLoad(const Memory *memory, const WorkItem *, size_t address, size_t size) override {
        count(memory, address, size);
    }

    void memoryLoad(const Memory *memory, const WorkGroup *, size_t address, size_t size) override {
        count(memory, address, size);
    }

    void kernelEnd(const KernelInvocation *invocation) override {
        const Kernel *kernel = invocation->getKernel();
        std::map<unsigned, size_t> buffers;
        for (auto value = kernel->values_begin(); value != kernel->values_end(); ++value) {
            const auto *argument = llvm::dyn_cast<llvm::Argument>(value->first);
            if (!argument) continue;
            const unsigned place = argument->getArgNo();
            const unsigned space = kernel->getArgumentAddressQualifier(place);
            if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL || space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
                buffers[place] = m_context->getGlobalMemory()->extractBuffer(value->second.getPointer());
        }
        std::cout << "launch " << kernel->getName();
        for (const auto &[place, buffer] : buffers)
            std::cout << ' ' << kernel->getArgumentName(place).str() << '=' << std::to_string(bytes[buffer]);
        std::cout << std::endl;
    }

private:
    void count(const Memory *memory, size_t address, size_t size) {
        if (memory->getAddressSpace() == AddrSpaceGlobal) bytes[memory->extractBuffer(address)] += size;
    }

    std::map<size_t, size_t> bytes;
};

static std::map<Context *, CountLoads> plugins;

extern "C" bool initializePlugins(Context *context) {
    context->registerPlugin(&plugins.try_emplace(context, context).first->second);
    return true;
}

extern "C" void releasePlugins(Context *context) {
    context->unregisterPlugin(&plugins.at(context));
    plugins.erase(context);
}
